"""What one seed stands for: a busy cluster, and a change to it."""

import random
from dataclasses import dataclass, replace

from predicts.clusters import PRIORITIES, TEAMS, Gang, Team

NODES, GPUS_PER_NODE = 6, 4
_GANGS = 14


@dataclass(frozen=True)
class Change:
    what: str
    team: Team | None = None
    submitted: Gang | None = None
    deleted: Gang | None = None
    drained: str | None = None


class Seed:
    def __init__(self, number):
        self.number, self._random = number, random.Random(number)
        first, second = sorted(self._random.sample(range(2, NODES * GPUS_PER_NODE - 1, 2), 2))
        quotas = first, second - first, NODES * GPUS_PER_NODE - second
        self.teams = [self._team(name, quota) for name, quota in zip(TEAMS, quotas, strict=True)]
        self.gangs = [self._gang(f"job-{index}") for index in range(1, _GANGS + 1)]

    def _team(self, name, quota):
        borrowed = self._random.choice((4, 8, 24))
        return Team(name, quota, quota + borrowed, strict=self._random.random() < 0.3)

    def _gang(self, name):
        pods, gpus = self._random.choice(((1, 1), (1, 2), (1, 2), (1, 4), (2, 1), (2, 2), (2, 4)))
        team, priority = self._random.choice(TEAMS), self._random.choice(list(PRIORITIES))
        return Gang(name, team, pods, gpus, priority)

    def change(self, running):
        """The seeds take the four sorts in turn. `running` names the gangs that run."""
        match self.number % 4:
            case 0:
                gang = replace(self._gang("new"), priority="high")
                return Change(
                    f"submit {gang.pods} x {gang.gpus} GPUs to {gang.team}", submitted=gang
                )
            case 1:
                old = self._random.choice(self.teams)
                quota = self._random.choice([q for q in (0, 8, 16, 24) if q != old.quota])
                team = replace(self._team(old.name, quota), strict=old.strict)
                return Change(f"give {team.name} {quota} GPUs, not {old.quota}", team=team)
            case 2:
                gang = self._random.choice([gang for gang in self.gangs if gang.name in running])
                return Change(f"delete {gang.name}", deleted=gang)
        node = f"node-{self._random.randint(1, NODES)}"
        return Change(f"drain {node}", drained=node)

"""What one seed stands for in the trial of `why`: a busy cluster under one scheduler.

Seed("kueue", 7).mixed_cluster().manifests()
"""

import random
from collections import Counter
from dataclasses import replace

from predicts import rules
from predicts.clusters import (
    NAMESPACE,
    PRIORITIES,
    SCHEDULERS,
    TEAMS,
    Cluster,
    Gang,
    Team,
    manifest,
    priority_class,
)
from predicts.nodes import (
    CPU,
    GPU,
    GPU_POOLS,
    H100,
    MIXED_SHAPE,
    POOLS,
    Node,
)

_SIZES = ((1, 1), (1, 2), (1, 2), (1, 4), (2, 1), (2, 2), (2, 4))
#: Some of these start at once, and so only make the cluster busier.
_LATER_GANGS = 17
#: The queue of the fillers for which the teams have no room.
_BATCH = "batch"
_BUDGETED = (rules.BUDGETED, rules.LIMITED_AND_BUDGETED)
_LIMITED = (rules.LIMITED, rules.LIMITED_AND_BUDGETED)


class Seed:
    def __init__(self, scheduler, number):
        self.scheduler, self.number = SCHEDULERS[scheduler], number
        self._random = random.Random(number)

    def mixed_cluster(self):
        """Unlike nodes, fillers, and gangs that each draw a few rules. Nothing is evicted."""
        name = self.scheduler.name
        self._random.seed(f"{name} {self.number}")  # so that no two schedulers get the same gangs
        nodes = self._nodes()
        topology = name == "kueue" and self._chance(0.3)
        small_nodes = [node for node in nodes if node.pool == H100]
        draft = rules.Draft(
            self._random, name, nodes, topology, self._random.sample(small_nodes, 2)
        )
        teams = self._teams(draft)
        fillers = self._fillers(draft, teams)
        waiting = tuple(
            rules.with_random_rules(draft, self._plain_gang(f"wait-{index:02}"))
            for index in range(1, _LATER_GANGS + 1)
        )
        child = Team("department", 0, 8, parent=rules.LATE_PARENT)
        return Cluster(
            self.scheduler,
            MIXED_SHAPE,
            nodes=tuple(nodes),
            namespaces=(NAMESPACE, *dict.fromkeys((*_LIMITED, *_BUDGETED))),
            teams=teams,
            topology=draft.topology,
            objects=(*self._policies(), *self._anchors(draft), *draft.objects),
            fillers=fillers,
            waiting=waiting,
            late_objects=(self.scheduler.queue(child),) if name == "volcano" else (),
        )

    def _chance(self, share):
        return self._random.random() < share

    def _borrowing_team(self, name, quota, borrowed):
        return Team(name, quota, quota + self._random.choice(borrowed), strict=self._chance(0.3))

    def _gang(self, name):
        pods, gpus = self._random.choice(_SIZES)
        team, priority = self._random.choice(TEAMS), self._random.choice(list(PRIORITIES))
        return Gang(name, team, pods, gpus, priority)

    def _plain_gang(self, name, **fields):
        """A gang of the usual priority, with a little CPU and memory and a label of its own."""
        gang = replace(self._gang(name), priority="middle", **fields)
        gang = rules.requesting(gang, cpu=self._random.choice((1, 2, 4)), memory="8Gi")
        return gang.with_template(metadata={"labels": {"app": name}})

    def _nodes(self):
        """The GPU nodes are in two zones, and the other node is in a third."""
        named = [(f"{pool.name}-{n + 1}", pool) for pool in GPU_POOLS for n in range(pool.nodes)]
        zones = self._random.sample(["zone-a", "zone-b"], len(named), counts=(3, 2))
        tainted, cordoned = self._random.sample(range(len(named)), 2)
        cordoned = cordoned if self._chance(0.3) else None
        grouped = self.scheduler.name == "volcano" and self._chance(0.6)
        nodes = [
            Node(name, pool, zones[index], tainted=index == tainted, cordoned=index == cordoned)
            for index, (name, pool) in enumerate(named)
        ]
        nodes.append(Node("cpu-1", CPU, "zone-c"))
        return [replace(node, group=node.pool.name) if grouped else node for node in nodes]

    def _teams(self, draft):
        name = self.scheduler.name
        teams = [
            self._borrowing_team(team, self._random.choice((4, 8, 8, 12)), borrowed=(0, 4, 16))
            for team in TEAMS
        ]
        teams += [
            Team(_BATCH, 0 if name == "volcano" else 28, 28, cohort=None),
            Team(rules.SMALL, rules.SMALL_LIMIT, rules.SMALL_LIMIT, cohort=None),
        ]
        if name in ("kueue", "volcano"):
            teams.append(Team(rules.PAUSED, 8, 8, cohort=None, stopped=True))
        if name in ("kai", "volcano"):
            red, green, *others = teams
            quota = red.quota + green.quota
            parent = Team(rules.PARENT, quota, max(quota, red.limit, green.limit))
            teams = [parent, *(replace(team, parent=parent.name) for team in (red, green)), *others]
        if name == "volcano":
            teams = self._with_node_groups(draft, [*teams, Team(rules.LATE_PARENT, 0, 8)])
        if name == "kueue" and (draft.topology or self._chance(0.7)):
            teams = [replace(team, flavors=self._flavors(team)) for team in teams]
        return tuple(replace(team, preempts=False) for team in teams)

    def _with_node_groups(self, draft, teams):
        """Once nodes are in groups, a queue that names none may use no node."""
        every = tuple(dict.fromkeys(node.group for node in draft.nodes if node.group))
        one = (self._random.choice(GPU_POOLS).name,) if every else ()
        return [
            *(replace(team, node_groups=every) for team in teams),
            Team(rules.FENCED, 0, 16, node_groups=one),
            Team(rules.FENCED_OUT, 0, 16, node_groups=(self._random.choice((CPU.name, "b200")),)),
        ]

    def _flavors(self, team):
        pools = self._random.sample(POOLS, len(POOLS))
        if team.name in TEAMS and self._chance(0.2):
            pools.remove(self._random.choice(GPU_POOLS))
        return tuple(pools)

    def _fillers(self, draft, teams):
        """Each is pinned to its node, so that a seed fills the nodes in one way only."""
        room = Counter({team.name: team.quota for team in teams if team.name in TEAMS})
        room[rules.SMALL] = rules.SMALL_LIMIT
        budgets = [rules.BUDGETED]
        left_free = self._random.choice((0, 0.15, 0.4))
        fillers = []
        for node in draft.nodes:
            for gpus in self._portions(node.pool.gpus):
                if self._chance(left_free):
                    continue
                team = self._random.choice([t for t in room if room[t] >= gpus] or [_BATCH])
                room[team] -= gpus
                gang = self._plain_gang(f"fill-{len(fillers) + 1:02}", team=team, pods=1, gpus=gpus)
                gang = gang.with_spec(nodeSelector=node.selector(), tolerations=[rules.TOLERATION])
                if not gpus:
                    gang = rules.requesting(gang, cpu=node.pool.cpu // 2)
                elif budgets and self._chance(0.3):
                    gang = replace(gang, namespace=budgets.pop())
                if self._chance(0.4):
                    gang = gang.with_template(metadata={"labels": rules.NOISY})
                is_first = all(other.overlay["spec"] != gang.overlay["spec"] for other in fillers)
                if is_first and self._chance(0.7):
                    gang = rules.holding_port(gang, rules.HELD_PORT)
                fillers.append(gang)
        return tuple(fillers)

    def _portions(self, gpus):
        halves = (self._random.choice(((4,), (4,), (2, 2), (3, 1))) for _ in range(gpus // 4))
        return [portion for half in halves for portion in half] or [0]

    def _policies(self):
        most = {"type": "Container", "max": {"cpu": rules.MOST_CPUS_IN_RANGE}}
        budget = {"hard": {f"requests.{GPU}": rules.GPUS_IN_BUDGET}}
        return [
            priority_class(rules.PATIENT, PRIORITIES["middle"], preemptionPolicy="Never"),
            *(manifest("v1", "LimitRange", "cpus", n, spec={"limits": [most]}) for n in _LIMITED),
            *(manifest("v1", "ResourceQuota", "gpus", n, spec=budget) for n in _BUDGETED),
        ]

    def _anchors(self, draft):
        """Services that ask for nothing, since no answer can know that they never end."""
        homes = {rules.GPU_ANCHOR: draft.open_node(), rules.CPU_ANCHOR: draft.nodes[-1]}
        return [
            Gang(name, "", 1, 0, "middle").deployment(
                {}, nodeSelector=node.selector(), priorityClassName="middle"
            )
            for name, node in homes.items()
        ]

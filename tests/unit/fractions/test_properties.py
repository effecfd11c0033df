"""Seeded random manifests in random styles, checked with PyYAML's own loader."""

import json
import random
import re

import pytest
import yaml

from gpulab import InputError
from gpulab.fractions.migrate import Level, migrate_text
from gpulab.fractions.migrate.batch import unified_diff

VARIABLE = "RUNAI_GPU_MEMORY_LIMIT"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
WORDS = ["off", "naïve", "a: b", "- x", "[1, 2]", "it's", "", "\U0001f680", "gpu-memory"]


def shuffled(rng, mapping):
    return dict(rng.sample(sorted(mapping.items()), len(mapping)))


def workload(rng, form):
    """An object, what it should become, and whether it needs a person."""
    names = rng.sample(["app", "logs", "proxy"], rng.randint(1, 3))
    name = rng.choice(names)
    common = {f"note-{n}": rng.choice(WORDS) for n in range(rng.randint(0, 2))}
    if name != names[0] or rng.random() < 0.3:
        common["gpu-fraction-container-name"] = name
    if rng.random() < 0.5:
        limit, request = f"0.{rng.randint(31, 99)}", {"gpu-fraction": "0.3"}
        new = request | {f"kai.scheduler/container.{name}.gpu-memory.portion.limit": limit}
    else:
        limit, request = f"{rng.randint(3, 80)}{rng.choice(['G', 'Gi'])}", {"gpu-memory": "2000"}
        key = f"nvidia.com/container.{name}.gpu-memory"
        new = (request if form == "guide" else {f"{key}.request": "2000Mi"}) | {
            f"{key}.limit": limit
        }
    stuck = rng.random() < 0.2
    others = [{"name": f"V{n}", "value": rng.choice(WORDS)} for n in range(rng.randint(0, 2))]
    env = list(others)
    setting = shuffled(rng, {"name": VARIABLE, "value": "0.01" if stuck else limit})
    env.insert(rng.randint(0, len(env)), setting)
    kind = rng.choice(["Pod", "Deployment", "CronJob"])

    def build(annotations, env):
        containers = [
            shuffled(rng, {"name": listed, "image": "a:1"} | {"env": env} if listed == name else {})
            or {"name": listed}
            for listed in names
        ]
        containers = [{k: v for k, v in container.items() if v} for container in containers]
        metadata = {"annotations": shuffled(rng, common | annotations)}
        body = {"metadata": metadata, "spec": {"containers": containers}}
        if kind != "Pod":
            body = {"spec": {"template": body}}
        if kind == "CronJob":
            body = {"spec": {"jobTemplate": body}}
        return shuffled(rng, {"kind": kind, **body})

    before = build(request, env)
    return before, before if stuck else build(new, others), stuck


def as_yaml(rng, objects):
    text = yaml.safe_dump_all(
        objects,
        default_flow_style=rng.choice([False, False, None, True]),
        default_style=rng.choice([None, None, '"', "'"]),
        indent=rng.choice([2, 3, 4]),
        width=rng.choice([60, 10_000]),
        explicit_start=rng.random() < 0.5,
        allow_unicode=True,
        sort_keys=False,
    )
    lines = []
    for number, line in enumerate(text.splitlines()):
        lines.append(line + rng.choice(["", "", "", f"  # c{number}, - x", "  "]))
        if rng.random() < 0.1:
            lines.append(rng.choice(["", " " * rng.randint(0, 12) + f"# own{number}"]))
    commented = "\n".join(lines)
    # A comment after a folded line would be part of its scalar.
    return commented if load(commented) == objects else text


def load(text):
    try:
        return list(yaml.load_all(text, LOADER))
    except yaml.YAMLError:
        return None


def case(seed):
    rng = random.Random(seed)
    form = rng.choice(["guide", "kai"])
    before, after, stuck = zip(
        *(workload(rng, form) for _ in range(rng.randint(1, 3))), strict=True
    )
    before, after, style = list(before), list(after), rng.choice(["stream", "list", "json"])
    if style != "stream":
        before, after = ([{"kind": "List", "items": items}] for items in (before, after))
    if style == "json":
        text = json.dumps(before[0], indent=rng.choice([None, 2, 4]), ensure_ascii=False)
    else:
        text = as_yaml(rng, before)
    text = text.rstrip("\n") + rng.choice(["", "\n"])
    return text.replace("\n", rng.choice(["\n", "\r\n"])), form, after, sum(stuck), style


def patched(text, diff):
    old, new, taken = re.findall(r"[^\n]*\n|[^\n]+", text), [], 0
    for hunk in re.split(r"(?m)^@@ -", diff)[1:]:
        header, body = hunk.split(" @@\n", 1)
        first, count, new_first, new_count = map(int, re.findall(r"\d+", header))
        lines = re.findall(r"(?m)^([-+ ])([^\n]*\n)(\\ No newline.*\n)?", body)
        lines = [(sign, line[:-1] if unended else line) for sign, line, unended in lines]
        assert [line for sign, line in lines if sign != "+"] == old[first - 1 :][:count]
        new += old[taken : first - 1] + [line for sign, line in lines if sign != "-"]
        assert len(new) == new_first - 1 + new_count
        taken = first - 1 + count
    return "".join(new + old[taken:])


@pytest.mark.parametrize("seed", range(150))
def test_a_migration_means_what_it_should_and_keeps_the_rest(seed):
    text, form, expected, stuck, style = case(seed)
    outcome = migrate_text(text, form)
    result = outcome.text
    assert ([json.loads(result)] if style == "json" else load(result)) == expected
    assert result.count(VARIABLE) == stuck
    for finding in outcome.at(Level.PERSON):
        assert VARIABLE in text.split("\n")[finding.line - 1]
        assert VARIABLE in result.split("\n")[finding.line_after - 1]
    assert bool(outcome.at(Level.PERSON)) == bool(stuck)
    assert sorted(re.findall(r"# \w+", result)) == sorted(re.findall(r"# \w+", text))
    assert set(re.findall(r"\r?\n", result)) <= set(re.findall(r"\r?\n", text))
    assert migrate_text(result, form).text == result
    assert patched(text, unified_diff("f", text, outcome.edits)) == result


@pytest.mark.parametrize("seed", range(150))
def test_damaged_text_is_refused_or_has_every_mention_accounted_for(seed):
    text, form, *_ = case(seed)
    rng = random.Random(seed)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        junk = rng.choice([*"\n\t #:-,[]{}'\"|>?", "&a ", "*a", "<<: ", "---\n", "!!str ", ""])
        text = text[:at] + junk + text[at + rng.choice([0, 0, 1, 9]) :]
    try:
        outcome = migrate_text(text, form)
    except InputError:
        assert VARIABLE not in text
        return
    if re.search(rf"\b{VARIABLE}\b", outcome.text):
        assert outcome.at(Level.PERSON) or outcome.at(Level.WARNING)
    assert migrate_text(outcome.text, form).text == outcome.text
    assert patched(text, unified_diff("f", text, outcome.edits)) == outcome.text

"""What a scenario must do to pass."""

import pytest

from gpulab import InputError, scenario
from gpulab.runner.results import Expected, StepStarted
from gpulab.scenario import loader

HOLDS = "lab.expect(urgent, running=2)"


def ended(result):
    return str(result.status), result.exit_code


@pytest.mark.parametrize(
    "body",
    [
        HOLDS,
        'lab.expect(routine, running=2, pending=2, because="quota", evicted=2)',
        "lab.expect(urgent, pending=0, evicted=0)",
        'lab.check("so", lambda: True)',
        'lab.check("so", lambda given: given is lab)',
        'lab.check("so", lambda given=1: given == 1)',
        "assert len(lab.pods(urgent)) == 2",
        "if not lab.pods(urgent): raise AssertionError",
        "import unittest; unittest.TestCase().assertTrue(lab.pods(urgent))",
        "import pytest\nif not lab.pods(urgent): pytest.fail('none')",
        f"try: lab.apply('absent.yaml')\nexcept Exception: {HOLDS}",
    ],
)
def test_a_scenario_that_checks_something_true_passes(run, body):
    result = run(body)
    assert (*ended(result), result.message) == ("passed", 0, "")


@pytest.mark.parametrize("hold", [0, 1, 20])
def test_an_expectation_takes_as_long_as_its_hold(run, replay, hold):
    assert ended(run(f"lab.expect(urgent, running=2, hold={hold})")) == ("passed", 0)
    assert replay.now == hold


@pytest.mark.parametrize(
    ("features", "timeout", "seconds"), [((), None, 30), (["containers"], None, 120), ((), 0, 0)]
)
def test_a_miss_is_exit_1_after_the_timeout(run, replay, features, timeout, seconds):
    replay.features = features
    result = run(f"with lab.step('Three'): lab.expect(urgent, running=3, timeout={timeout})")
    assert (*ended(result), replay.now) == ("failed", 1, seconds)
    assert result.message.startswith("step 1: Three\n  expected  urgent: 3 running\n")
    assert "caught" not in result.message
    assert [step.status for step in result.steps] == ["failed"]


def test_a_bare_assertion_fails_at_once_and_names_its_line(run, replay):
    result = run("assert not lab.pods(urgent), 'some run'")
    assert (*ended(result), replay.now) == ("failed", 1, 0)
    assert result.message.startswith("outside any step\n")
    assert result.message.endswith("scenario.py:6: assertion failed: some run")


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "lab.pods(urgent)",
        "with lab.step('One'): lab.ask('?')",
        "import pytest; pytest.importorskip('json')",
        "lab.fail = print; lab.fail()",
    ],
)
def test_a_scenario_that_checks_nothing_is_bad_input(run, body):
    result = run(body)
    assert ended(result) == ("error", 2)
    assert "it checked nothing: add a lab.expect" in result.message


def test_what_the_target_cannot_check_is_no_check(run, replay):
    inside = 'with lab.step("In", needs="containers"): lab.check("never", lambda: False)'
    alone = run(inside)
    assert ended(alone) == ("error", 2) and "needs containers" in alone.message
    beside = run(f"{inside}\nwith lab.step('Out'): {HOLDS}")
    assert ended(beside) == ("passed", 0)
    assert beside.message == "step 1 was not checked: it needs containers"
    assert [step.status for step in beside.steps] == ["not-checked", "passed"]
    assert [event for event in replay.events if isinstance(event, StepStarted | Expected)][-4:] == [
        StepStarted(1, "In"),
        Expected("never", checked=False),
        StepStarted(2, "Out"),
        Expected("urgent: 2 running"),
    ]
    replay.features = ["containers"]
    assert ended(run(inside)) == ("failed", 1)


LAZY = ["async def run(lab): pass", "def run(lab): yield", "async def run(lab): yield"]


def test_only_a_function_can_be_a_scenario():
    with pytest.raises(InputError, match="goes on a function"):
        scenario()("run")


@pytest.mark.parametrize("function", LAZY)
def test_a_function_that_would_never_run_does_not_load(write, function):
    file = write("s/scenario.py", f"from gpulab import scenario\n@scenario()\n{function}")
    with pytest.raises(InputError, match=r"scenario\.py:\d: .* would never run; .* plain `def`"):
        loader.load(file.parent)


@pytest.mark.parametrize(
    "function", [*LAZY, "import contextlib\n@contextlib.contextmanager\ndef run(lab): yield"]
)
def test_nor_does_one_pass_behind_a_wrapper(run, function):
    result = run(f"{HOLDS}\n{function}\nreturn run(lab)")
    assert ended(result) == ("error", 2) and "plain `def`" in result.message


@pytest.mark.parametrize("control", [None, ""])
@pytest.mark.parametrize(
    "body",
    [
        "try: lab.expect(urgent, running=3)\nexcept Exception: pass",
        'try: lab.check("no", lambda: False)\nexcept AssertionError: pass',
        "try: lab.finish(urgent, 3)\nexcept BaseException: pass",
        "try:\n  with lab.step('One'): assert False\nexcept Exception: pass",
        "with lab.step('One'):\n  try: lab.expect(urgent, running=3)\n  except Exception: pass",
        "try: lab.expect(urgent, running=3)\nexcept Exception: pass\nassert False",
    ],
)
def test_a_failure_that_was_caught_still_fails(run, body, control):
    result = run(f"{body}\n{HOLDS}", control)
    assert ended(result) == ("failed", 1)
    assert result.message.endswith("The scenario caught this failure, which does not undo it.")
    assert all(step.status == "failed" for step in result.steps)


@pytest.mark.parametrize(("counts", "status"), [("running=3", "failed"), ("", "error")])
def test_only_the_step_that_it_came_in_is_marked(run, counts, status):
    first = f"try:\n  with lab.step('One'): lab.expect(urgent, {counts})\nexcept Exception: pass"
    result = run(f"{first}\nwith lab.step('Two'): {HOLDS}")
    assert [step.status for step in result.steps] == [status, "passed"]


def test_the_first_failure_is_the_one_reported(run):
    result = run("try: lab.expect(urgent, running=3)\nfinally: lab.expect(urgent, running=4)")
    assert "3 running" in result.message and "caught" not in result.message


@pytest.mark.parametrize("call", ["lab.expect(urgent)", "lab.check('x', lambda: 1 / 0)"])
def test_an_expectation_that_broke_is_an_error_though_it_was_caught(run, call):
    result = run(f"try: {call}\nexcept Exception: pass\n{HOLDS}")
    assert ended(result) == ("error", 2) and "scenario.py:6: " in result.message


@pytest.mark.parametrize(
    "body",
    [
        "lab.expect(urgent, evicted=0, hold=0)",
        "lab.check('so', lambda: True, hold=60)",
        "assert lab.pods(urgent)",
        f"try: {HOLDS}\nexcept Exception: pass",
    ],
)
def test_nothing_passes_on_a_lab_that_hangs(run, replay, body):
    replay.hangs = True
    assert ended(run(body)) == ("error", 3)


@pytest.mark.parametrize(
    ("value", "fix"),
    [
        ("(False for _ in 'a')", "a generator, which is true whatever its items are; wrap it in"),
        ("map(bool, [0])", "all(...)"),
        ("[False]", "a list"),
        ("[True, True]", "all(...)"),
        ("{None}", "all(...)"),
        ("(False, 'why')", "all(...)"),
        ("{'a': False}", "all(...)"),
        ("{'a': False}.values()", "all(...)"),
        ("__import__('asyncio').sleep(0)", "a coroutine"),
        ("lab.pods", "call it"),
    ],
)
def test_a_predicate_must_return_a_truth_value(run, value, fix):
    result = run(f"lab.check('so', lambda: {value})")
    assert ended(result) == ("error", 2) and fix in result.message


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("lab.pods(urgent)", 0),
        ("{pod['spec']['nodeName'] for pod in lab.pods(urgent)}", 0),
        ("lab.pods(urgent)[0].get('status')", 0),
        ("{'ready': False, 'name': 'a'}", 0),
        ("__import__('re').match('a', 'a')", 0),
        ("'text'", 0),
        ("b'\\0'", 0),
        ("2", 0),
        *((empty, 1) for empty in ("[]", "{}", "None", "0", "''")),
    ],
)
def test_things_found_are_true_if_there_are_any(run, value, code):
    assert run(f"lab.check('so', lambda: {value})").exit_code == code


URGENT_1 = ("Job urgent-1", "Pod urgent-1")


@pytest.mark.parametrize("counts", ["evicted=0", "running=1, pending=0"])
def test_zero_is_not_counted_over_what_was_deleted_behind_the_run(run, replay, counts):
    replay.at(0.5, without=URGENT_1)
    result = run(f"lab.expect(urgent, {counts})")
    assert ended(result) == ("failed", 1)
    assert "urgent-1  was deleted, but not by lab.delete or an eviction" in result.message


def test_what_is_left_of_such_a_group_can_still_be_counted(run, replay):
    replay.at(0.5, without=URGENT_1)
    assert ended(run("lab.expect(urgent, running=1)")) == ("passed", 0)


def test_zero_is_counted_over_what_the_scenario_deleted_or_was_evicted(run, replay):
    replay.at(0.5, without=["Job urgent", "Pod urgent", "Job routine-1", "Job routine-4"])
    replay.catch_up = lambda *_, **__: None
    assert ended(run("lab.expect(routine, pending=0, evicted=2)")) == ("passed", 0)
    assert ended(run("lab.expect(urgent, running=0)")) == ("failed", 1)
    assert ended(run("lab.delete(urgent)\nlab.expect(urgent, running=0)")) == ("passed", 0)


def test_zero_is_not_counted_over_an_empty_group(run):
    result = run("lab.expect(type(urgent)('none', ()), pending=0)")
    assert ended(result) == ("failed", 1) and "never had a workload" in result.message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("with lab.step(1): pass", "a step's title must be text, not 1"),
        ("with lab.step('a', needs='container'): pass", "did you mean 'containers'"),
        ("with lab.step('a'), lab.step('b'): pass", "steps cannot be nested"),
        ("lab.check(2, lambda: True)", "a check's description must be text"),
        ("lab.check('so', True)", "put `lambda:` first"),
        ("lab.check('so', lambda: True, timeout='')", "timeout must be a number of seconds"),
        ("lab.check('so', lambda: True, hold=-0.5)", "hold must be a number of seconds"),
        ("lab.check('so', lambda: True, hold=float('nan'))", "hold must be a number of seconds"),
        ("lab.expect(urgent, evicted_because=1)", "evicted_because must be text"),
        ("lab.expect('urgent', running=2)", "expected a group from lab.submit"),
        ("lab.apply(['a.yaml'])", "a path must be text"),
        ("lab.submit('a.yaml', copies=0)", "copies must be a whole number"),
        ("lab.finish(urgent, True)", "n must be a whole number"),
        ("lab.objects('v1', None)", "kind must be text"),
        ("lab.objects(1, 'Pod')", "api_version must be text"),
        ("lab.nodes('rack-1')", "where must be a dict"),
        ("lab.nodes(count=0)", "count must be a whole number"),
        ("lab.nodes(labels={'a': 1})", "labels['a'] must be text or None"),
        ("lab.nodes(resources={1: 1})", "each key of resources must be text"),
        ("lab.nodes(conditions={'Ready': 'False'})", "must be True or False"),
        ("lab.nodes(taints={'key': 'a'})", "taints must be a list"),
        ("lab.nodes(taints=['a:NoSchedule'])", "each taint must be a dict"),
        ("lab.nodes(taints=[{'key': 'a'}])", "a taint needs a key and an effect"),
        ("lab.nodes(taints=[{'key': 'a', 'efect': ''}])", "did you mean 'effect'"),
        ("lab.nodes(taints=[{'key': 'a', 'effect': 'noschedule'}])", "did you mean 'NoSchedule'"),
        ("lab.fail('node-1')", "where must be a dict"),
        ("lab.drain(count=0)", "count must be a whole number"),
        ("lab.drain(timeout='1m')", "timeout must be a number of seconds"),
        ("lab.refused('a.yaml', saying=403)", "saying must be text"),
        ("lab.kubectl()", "kubectl needs arguments"),
        ("lab.kubectl(['get', 'pods'])", "each argument of kubectl must be text"),
    ],
)
def test_an_argument_of_the_wrong_type_is_bad_input_at_its_line(run, call, message):
    result = run(call)
    assert ended(result) == ("error", 2)
    assert "scenario.py:6: " in result.message and message in result.message

"""What a control must do to pass."""

import pytest

from gpulab import Control, InputError, scenario
from gpulab.scenario import loader

MISSES = "lab.expect(routine, running=4)"
WAITING = "instead=dict(pending=2, because='quota')"
STARTING = ["Pod urgent"]


def steps(*bodies):
    return "\n".join(f"with lab.step('S{n}'): {body}" for n, body in enumerate(bodies, 1))


@pytest.mark.parametrize("folder", loader.folders_in(loader.LIBRARY), ids=lambda path: path.name)
def test_each_control_in_the_library_states_what_it_sees(folder):
    assert loader.load(folder).definition.control.instead is not None


@pytest.mark.parametrize(
    ("body", "control", "seconds"),
    [
        (MISSES, "", 30),
        (MISSES, "settle=5", 30),
        (MISSES, "settle=35", 35),
        (MISSES, WAITING, 30),
        (MISSES, f"{WAITING}, settle=5", 5),
        ("lab.expect(routine, running=4, timeout=90)", WAITING, 90),
        ("lab.check('no', lambda: False)", "instead=dict(running=4, pending=2), settle=3", 3),
        ("lab.check('no', lambda: False)", "instead=dict(running=4)", 30),
        ("lab.check('no', lambda: False)", "instead=lambda lab: lab.divisor, settle=3", 3),
        ("lab.finish(routine, 3)", f"{WAITING}, settle=3", 3),
        ("assert False", "", 30),
        (steps("assert False"), "", 30),
        ("assert False", "instead=dict(running=4), settle=3", 3),
        # Pods have started that the scenario does not allow, so waiting would change nothing.
        ("lab.expect(urgent, pending=2)", "instead=dict(running=2)", 2),
        ("lab.expect(urgent, running=1)", "instead=dict(running=2)", 2),
        ("lab.expect(urgent, pods=1)", "instead=dict(running=2)", 2),
        # But these could yet come true.
        ("lab.expect(urgent, running=1)", "", 30),
        ("lab.expect(urgent, running=2, ready=3)", "instead=dict(running=2)", 30),
        ("lab.expect(routine, pending=2, ready=3)", "instead=dict(running=2)", 30),
        ("lab.expect(urgent, running=1, finished=1)", "instead=dict(running=2)", 30),
        ("lab.expect(urgent, pending=2, evicted=2)", "instead=dict(running=2)", 30),
        ("lab.expect(urgent, pending=2, evicted_because='reclaim')", "instead=dict(pods=2)", 30),
        ("lab.expect(urgent, pods=2); lab.expect(urgent, pods=1)", "instead=dict(pods=2)", 31),
    ],
)
def test_a_control_waits_for_as_long_as_the_feature_could_act(run, replay, body, control, seconds):
    result = run(body, control)
    assert (result.status, result.exit_code, replay.now) == ("passed", 0, seconds), result.message
    assert result.message.startswith("the control (c) failed as it should, at step 1\n")


@pytest.mark.parametrize("control", ["", WAITING])
def test_a_feature_that_is_only_slow_fails_the_control(run, control):
    result = run("lab.check('it acts', lambda: now() > 25)", control)
    assert (result.exit_code, result.message) == (
        1,
        "the control (c) passed step 1, so that step shows nothing",
    )


@pytest.mark.parametrize(
    ("body", "instead", "said"),
    [
        (
            MISSES,
            "dict(pending=2, because='capacity')",
            "quota-in-use), 2 evicted (preemption), and not",
        ),
        (MISSES, "lambda: False", "its `instead` returned False"),
        (MISSES, "lambda: now() < 1", "its `instead` returned False"),
        ("lab.expect(urgent, pending=2)", "dict(running=1)", "2 running, and not 1 running"),
        ("assert False", "dict(running=1)", "and not 1 running"),
    ],
)
def test_a_control_that_fails_another_way_does_not_pass(run, replay, body, instead, said):
    result = run(body, f"instead={instead}, settle=3")
    assert (result.status, result.exit_code, replay.now) == ("failed", 1, 30)
    assert "failed step 1 another way" in result.message and said in result.message


def test_one_pod_too_many_among_older_ones_ends_the_wait(run, replay):
    replay.at(0, ["Pod urgent-2"])
    replay.at(1)
    body = "lab.check('so', lambda: True, hold=0); lab.expect(urgent, running=1)"
    assert (run(body, "instead=dict(running=2)").exit_code, replay.now) == (0, 3)


def test_what_it_sees_must_itself_last(run, replay):
    assert run(MISSES, "instead=lambda: now() >= 10, settle=3").exit_code == 0
    assert replay.now == 13


@pytest.mark.parametrize("body", [MISSES, "assert False"])
def test_what_it_sees_must_not_come_and_go(run, body):
    assert "never settled" in run(body, "instead=lambda: now() % 2 < 1").message


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("lab.expect(urgent, running=3)", {0: STARTING}),
        ("lab.expect(urgent, running=3)", {1: ["Job urgent-1", "Pod urgent-1"]}),
        ("lab.check('no', lambda: False)", {0: STARTING}),
        ("assert False", {0: STARTING}),
        ("assert False", {0: STARTING, 1: []}),
        ("assert False", {5: STARTING, 5.5: []}),
        ("assert False", {20: ["Job routine-1"]}),
        ("raise __import__('gpulab').ExpectationFailed('its own')", {}),
    ],
)
def test_a_lab_that_is_not_steady_passes_no_control(run, replay, body, changes):
    for second, without in changes.items():
        replay.at(second, without)
    result = run(body, "")
    assert result.exit_code == 1 and "never settled at step 1" in result.message


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        (steps("pass", MISSES, "1 / 0"), 0, "failed as it should, at step 2"),
        (steps("pass", "assert False"), 0, "failed as it should, at step 2"),
        (steps(MISSES, MISSES), 1, "should fail at step 2, but failed at step 1: S1"),
        (f"{steps('pass')}\n{MISSES}", 1, "but failed at outside any step"),
        (steps("pass", "pass", MISSES), 1, "passed step 2, so that step shows nothing"),
        (steps("pass"), 2, "fails_at=2, but only 1 steps ran"),
        (MISSES, 1, "should fail at step 2"),
    ],
)
def test_a_control_must_fail_at_its_own_step(run, body, code, said):
    result = run(body, "fails_at=2")
    assert result.exit_code == code and said in result.message


def test_a_failure_before_the_first_step_is_not_one_in_it(run):
    assert "should fail at step 1" in run(f"{MISSES}\n{steps('pass')}", "").message


def test_its_instead_does_not_cut_an_earlier_step_short(run):
    body = steps("lab.check('late', lambda: now() > 20)", MISSES)
    assert run(body, "fails_at=2, instead=lambda: True, settle=3").exit_code == 0


def test_a_control_whose_step_cannot_be_checked_is_skipped(run):
    result = run(f"with lab.step('In', needs='containers'): {MISSES}", "")
    assert result.status == "skipped" and "needs containers" in result.message


@pytest.mark.parametrize(
    ("body", "replaced", "unused"),
    [
        (MISSES, "a", "a"),
        ("pass", "a", "a"),
        (f"lab.apply('c.yaml'); {MISSES}", "a", "a"),
        (f"{MISSES}; lab.apply('a.yaml')", "a", "a"),
        (f"lab.apply('a.yaml'); {MISSES}", "ac", "c"),
        (f"lab.apply('a.yaml'); {MISSES}; lab.apply('c.yaml')", "ac", None),
        (f"lab.apply('./a.yaml'); {MISSES}", "a", None),
        (f"lab.apply(__file__.replace('scenario.py', 'a.yaml')); {MISSES}", "a", None),
    ],
)
def test_a_replacement_must_be_used(run, body, replaced, unused):
    result = run(body, f"replace={ {f'{stem}.yaml': 'b.yaml' for stem in replaced} }")
    assert result.exit_code == (2 if unused else 0), result.message
    assert (f"replaces {unused}.yaml, which is not applied" in result.message) == bool(unused)


@pytest.mark.parametrize(
    ("control", "exit_code", "message"),
    [
        (None, 0, ""),
        ("vary={'count': 0}", 0, "failed as it should"),
        ("vary={'count': 1}", 1, "shows nothing"),
        ("vary={'cuont': 0}", 2, "varies 'cuont'"),
    ],
)
def test_only_a_control_varies_a_value_and_it_must_be_asked_for(run, control, exit_code, message):
    result = run("lab.check('some', lambda: lab.vary('count', 1) > 0)", control)
    assert result.exit_code == exit_code and message in result.message


@pytest.mark.parametrize("pins", [{"kai": "v0.15.2"}, {"kueue": "latest"}, ["kueue"]])
def test_a_scenario_pins_only_full_versions_of_what_it_needs(pins):
    with pytest.raises(InputError, match=r"pins must map|not a full version"):
        scenario(needs=["kueue"], pins=pins)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"description": None}, "description must be text"),
        ({"replace": ["a.yaml"]}, "replace must map paths to paths"),
        ({"replace": {"a.yaml": 1}}, "each path in replace must be text"),
        ({"values": {"kueue": {"a": {1, 2}}}}, "must be serializable as JSON"),
        ({"fails_at": 0}, "must be a step's number, 1 or more"),
        ({"fails_at": "1"}, "must be a step's number, 1 or more"),
        ({"shape": 8}, "shape must be text"),
        ({"settle": "2"}, "settle must be a number of seconds"),
        ({"instead": "pending"}, "instead must be counts"),
        ({"instead": {}}, "needs something to expect"),
        ({"instead": {"pendng": 2}}, "did you mean 'pending'"),
        ({"instead": {"pending": 2, "because": "qouta"}}, "did you mean 'quota'"),
    ],
)
def test_a_control_that_makes_no_sense_is_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        Control(**{"description": "c", **arguments})

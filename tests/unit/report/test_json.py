import json

from gpulab.report import as_json


def test_a_report_has_the_keys_of_the_contract(report):
    body = json.loads(as_json.report(report))
    assert (body["schema"], body["inventory"]) == (1, "local")
    assert body["versions"] == {"kueue": "v0.18.3"}
    assert [(r["scenario"], r["status"], r["seconds"], r["message"]) for r in body["results"]] == [
        ("good", "passed", 1.5, ""),
        ("broken", "error", 0.5, "kueue exited: <nil> & \x1b\x00"),
        ("wrong", "failed", 30.0, "step 1: Jobs run\n  expected  a: 1 running"),
        ("unsuited", "skipped", 0.0, "it has no control"),
    ]


def test_the_highest_exit_code_wins(report):
    assert report.exit_code == 3

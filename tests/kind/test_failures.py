"""Where controllers run as pods, a saved failure has their logs from the API server."""

import json
from pathlib import Path

from driver import job, write_scenario


def test_a_failure_has_the_controllers_logs(nine_nodes, tmp_path):
    body = 'lab.expect(lab.submit("job.yaml"), running=1, timeout=5)'
    lost = job("lost", queue="nowhere")
    folder = write_scenario(tmp_path / "lost", body, 'needs=["kueue"]', job=lost)
    nine_nodes("run", folder, "--json", report := tmp_path / "r.json", code=1)
    saved = Path(json.loads(report.read_text())["results"][0]["saved"])
    assert json.loads((saved / "index.json").read_text())["missing"] == []
    (log,) = saved.glob("logs/kueue-controller-manager-*.manager.log")
    assert "job-lost" in log.read_text() and list(saved.glob("logs/kube-scheduler-*.log"))

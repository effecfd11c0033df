"""Who gets the live page, and what it makes of a lesson. No lab is up."""

from urllib.parse import urlsplit

import psutil
import pytest
import requests

from gpulab import InputError
from gpulab.labs.options import LabOptions, describe
from gpulab.observe.picture import Picture
from gpulab.report.live.server import serving
from gpulab.runner import results

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def served():
    with serving(describe(LabOptions()), 0) as found:
        yield found


def test_it_listens_on_loopback_alone(served):
    port = urlsplit(served[1]).port
    own = psutil.Process().net_connections()
    assert {each.laddr.ip for each in own if each.laddr.port == port} == {"127.0.0.1"}
    with (
        pytest.raises(InputError, match="give another --port"),
        serving(describe(LabOptions()), port),
    ):
        pass


@pytest.mark.parametrize(
    ("method", "edit", "host", "code"),
    [
        ("GET", lambda url: url, None, 200),
        ("GET", lambda url: url, "localhost:8080", 200),
        ("GET", lambda url: url, "example.test", 421),
        ("GET", lambda url: url, "127.0.0.1.example.test", 421),
        ("GET", lambda url: url.partition("?")[0], None, 403),
        ("GET", lambda url: url[:-1] + "é", None, 403),
        ("GET", lambda url: url.replace("/?", "/kubeconfig?"), None, 404),
        ("POST", lambda url: url, None, 405),
    ],
)
def test_only_its_own_address_gets_the_page(served, method, edit, host, code):
    answer = requests.request(method, edit(served[1]), headers={"Host": host}, timeout=10)
    assert answer.status_code == code
    assert ("<main" in answer.text) == (code == 200)


def test_a_lesson_is_text_and_its_answer_comes_only_once_it_has_been_shown(served):
    board, url = served
    board.event(results.ScenarioStarted(MARKUP, MARKUP, None))
    board.event(results.Question(MARKUP, ("yes", MARKUP), "yes"))
    board.event(results.StepStarted(1, MARKUP))
    answer = requests.get(url, timeout=10)
    assert MARKUP not in answer.text and answer.text.count("&lt;img") == 4
    assert "(right)" not in answer.text
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    for passed in (False, True):
        board.event(results.StepSnapshot("", 0, Picture((), (), ()), (), passed))
        assert ("a) yes (right)" in requests.get(url, timeout=10).text) == passed
    board.event(results.Question("And now?"))
    assert "The last answer: yes." in requests.get(url, timeout=10).text

"""The page says what was proved and no more, needs nothing else, and keeps names as text."""

import json
import re
import shutil
from html.parser import HTMLParser

import pytest

import lyapswitch as ls
from lyapswitch.cli import main

MODE = "<script>alert(1)</script>{{7*7}}"
SPRING = {
    "states": ["s", "v"],
    "parameters": {"c": 1},
    "domain": {"ball": 1},
    "modes": {MODE: {"dynamics": ["v", "-s - c*v"]}},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)
        assert "script" not in self.tags
        assert all(address.startswith("data:image/png") for address in self.addresses)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += "" if self.lasttag == "style" else data


def report(folder, status=0):
    assert main(["report", str(folder)]) == status
    return Page((folder / "report.html").read_text("utf-8"))


def certify(folder, *options, **keys):
    (folder / "spring.yaml").write_text(json.dumps(SPRING | keys))
    return main(["certify", str(folder / "spring.yaml"), "--workers", "0", "--out", str(folder), *options])


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spring")
    assert certify(folder) == 0
    return folder


def test_a_certification(certified):
    page, certificate = report(certified), ls.Certificate.load(certified)
    expected = [certificate.claim(), MODE, "-s - c*v", "Lyapunov function V", "decrease", ls.__version__]
    expected += ["lyapswitch check certificate.json", certificate.function().to_latex()]
    assert [text for text in expected if text not in page.text] == []
    assert {"math", "img"} <= set(page.tags)


def test_a_wrong_certificate_is_not_called_certified(certified, tmp_path):
    shutil.copytree(certified, tmp_path, dirs_exist_ok=True)
    file = tmp_path / "certificate.json"
    file.write_text(file.read_text().replace("-s - c*v", "-s + c*v"))
    page = report(tmp_path, status=3)
    assert "unconfirmed" in page.text and not re.search("certified|converges", page.text)
    file.unlink()
    assert main(["report", str(tmp_path)]) == main(["report", str(tmp_path / "absent")]) == 2


def test_a_refutation_and_then_no_answer(tmp_path):
    assert certify(tmp_path, parameters={"c": -1}) == 1
    assert ls.Witness.load(tmp_path).description in report(tmp_path).text
    assert certify(tmp_path, "--timeout", "1e-9") == 3
    assert not (tmp_path / "report.html").exists()
    assert re.search(r"undecided.*Nothing is proved.*time limit.*-s - c\*v", report(tmp_path).text, re.S)


def test_a_survey(tmp_path):
    rows = ls.survey(ls.Problem(**SPRING), tmp_path, {"c": [-1, 1, 2]}, workers=0).to_pylist()
    page = report(tmp_path)
    assert all(text in page.text for text in ("2 certified", "1 refuted", "c\xa0=\xa02", MODE, rows[2]["file"]))
    assert page.tags.count("img") == 3
    (tmp_path / rows[2]["file"]).write_text("{}")
    assert re.search("1 certified.*1 unconfirmed", report(tmp_path, status=3).text)


def test_in_a_notebook():
    result = ls.certify(ls.Problem(**SPRING), workers=0)
    for shown in (result, result.certificate):
        page = Page(shown._repr_html_())
        assert result.certificate.claim() in page.text and MODE in page.text and {"math", "img"} <= set(page.tags)
    assert result.certificate.function()._repr_latex_().startswith("$")
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_growth_rate_is_no_verdict_on_stability(tmp_path):
    assert main(["rate", "jsr_unstable", "--tolerance", "0.1", "--workers", "0", "--out", str(tmp_path)]) == 0
    both = report(tmp_path).text
    assert ls.Certificate.load(tmp_path).claim() in both and ls.Witness.load(tmp_path).description in both
    (tmp_path / "certificate.json").unlink()
    assert not re.search("certified|refuted", both + report(tmp_path).text)


def test_a_decimal_is_printed_as_one():
    plant = {"states": ["x"], "inputs": {"u": "free"}, "domain": {"ball": 1}, "modes": {"m": {"dynamics": ["u"]}}}
    certificate = ls.certify(ls.Problem(**plant, controller={"u": "-21.6112*x - x^3/3"}), workers=0).certificate
    assert "21.6112 x" in certificate.controller().to_latex() and "{3}" in certificate.controller().to_latex()
    assert "<mn>21.6112</mn>" in certificate._repr_html_()


def test_each_function_that_bounds_a_safe_region_is_shown_by_itself(tmp_path):
    problem = ls.Problem(**SPRING, goal="region", unsafe="s >= 0.8", initial="s^2 + v^2 <= 0.01")
    certificate = ls.certify(problem, workers=0).certificate
    assert certificate.barrier and not certificate.approach
    certificate.save(tmp_path / "certificate.json")
    text = report(tmp_path).text
    assert "largest of the numbered" in text and "V1 in" in text and "V2 in" in text
    assert "+−" not in text

"""The standard assay, and the answers with which its report opens."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import fedassay
from building import run_study, write_study
from fedassay.analysis.intervals import Interval, Intervals, Side
from fedassay.cli import main
from fedassay.report.changes import Judge
from fedassay.report.page import write_report
from fedassay.report.questions import QUESTIONS, replies
from fedassay.study.assay import standard_assay
from fedassay.study.load import load_study

ROWS = {"Large": 1700, '<b>"Odd": #1': 900, "Contrary": 500, "007": 8}
PLAIN = {
    "data": {"source": "breast_cancer"},
    "clients": {"count": 5},
    "model": {"name": "linear"},
    "training": {"rounds": 5},
    "seeds": [0, 1, 2],
}


def words(results):
    return {question: " ".join(own.words for own in found) for question, found in replies(results)}


def test_from_a_table_to_the_five_answers(tmp_path, monkeypatch):
    """At `Contrary` the outcome runs against that of the other sites."""
    monkeypatch.chdir(tmp_path)
    rng, sites = np.random.default_rng(0), np.repeat(list(ROWS), list(ROWS.values()))
    table = pd.DataFrame(rng.normal(size=(len(sites), 3)).round(2), columns=list("abc"))
    risk = 3 * table["a"] * np.where(sites == "Contrary", -1, 1) + rng.logistic(size=len(sites))
    table.assign(site=sites, ill=np.where(risk > 0, "yes", "no")).to_csv("t.csv", index=False)
    main(["init", "study.yaml", "--table", "t.csv", "--label", "ill", "--site", "site"])
    study = (tmp_path / "study.yaml").read_text().replace("rounds: 30", "rounds: 6")
    study = re.sub("seeds: .*", "seeds: [0, 1, 2]", study.replace(", boosting", ""))
    write_study(".", re.sub(r"  ε = [18]:\n(    .*\n)+|.*median.*\n", "", study))
    results = fedassay.run("study.yaml")
    found = words(results)
    assert list(found) == list(QUESTIONS.values())
    joining, privacy, _, poisoning, worth = found.values()
    assert "Contrary loses." in joining and "007 has too few events." in joining
    assert "as good as pooling the records and logistic regression" in joining
    assert "at ε = 3" in privacy
    assert poisoning.startswith("Yes, through label flip by Large")
    assert worth.startswith("More than an equal share comes from Large")
    assert re.search("(harmed by|Less than an equal share comes from) Contrary", worth)
    write_report(results, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<b>&#34;Odd" not in page and '<b>"Odd' not in page
    assert all(own in html.unescape(page.partition("<h2>The runs")[0]) for own in found)


@pytest.mark.parametrize(
    "sizes", [{}, {"A": 5}, {"1": 90, "no": 30}, dict.fromkeys("ABCDEFGHIJKL", 9)]
)
@pytest.mark.parametrize("classes", [{}, {"a": 60, "b": 20}, {"a": 9, "b": 9, "c": 9}])
def test_the_assay_suits_any_table(sizes, classes, tmp_path):
    (tmp_path / "t.csv").touch()
    keys = ", site: s" if sizes else ""
    keys += "" if classes else ", task: regression, columns: {y: [0, 9]}"
    text = f"data: {{source: table, path: t.csv, label: y{keys}}}\n" + standard_assay(
        sizes, classes, 3
    )
    settings = [cell.settings for cell in load_study(write_study(tmp_path, text)).cells]
    assert [own.privacy.epsilon for own in settings if own.privacy] == [1, 3, 8]
    assert {site for own in settings if own.attack for site in own.attack.sites or ()} <= {*sizes}


@pytest.fixture(scope="module")
def backdoored(tmp_path_factory):
    arms = {
        "Clean": {},
        "Backdoor": {"attack": {"name": "backdoor", "clients": 3}},
        "Told": {"attack": {"name": "backdoor", "clients": 3}, "defence.name": "oracle"},
    }
    study = PLAIN | {"data": {"source": "digits"}, "training": {"rounds": 15, "lr": 0.5}}
    study |= {"clients": {"count": 8}, "arms": arms}
    return run_study(tmp_path_factory.mktemp("answers"), study, only="influence.csv")


def test_an_accurate_model_with_a_backdoor_is_not_called_unharmed(backdoored):
    (reply,) = dict(replies(backdoored))[QUESTIONS["poisoning"]]
    assert reply.words.startswith("Several can, through backdoor by 3 sites.")
    assert reply.rows["Verdict"][0] == "attack succeeds"


@pytest.mark.parametrize(
    ("accuracy", "brier", "verdict"),
    [
        ((-0.01, 0.01), (-0.01, 0.01), "as good"),
        ((-0.03, 0.03), (-0.01, 0.01), "cannot tell"),
        ((0.001, 0.05), (-0.01, 0.01), "better"),
        ((-0.3, -0.01), (-0.01, 0.01), "worse"),
        ((-0.3, -0.11), (-0.01, 0.01), "wrecked"),
        ((-0.01, 0.01), (0.03, 0.09), "risks worse"),
        ((-0.01, 0.01), (-0.03, 0.03), "cannot tell"),
        ((np.nan, np.nan), (np.nan, np.nan), "cannot tell"),
    ],
)
def test_no_harm_is_a_finding_and_not_a_want_of_one(
    accuracy, brier, verdict, backdoored, monkeypatch
):
    def of(self, *_):
        ends = {"accuracy": accuracy, "brier": brier}[self.metric.name]
        return Interval(np.mean(ends), *ends, 3, 0, "")

    monkeypatch.setattr(Intervals, "of", of)
    assert Judge(backdoored, 1).change(Side([1]), Side([0])).verdict == verdict


def test_an_exploded_error_is_a_wreck_and_a_useless_model_is_named(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("aby"))
    table.to_csv(tmp_path / "t.csv", index=False)
    data = {"source": "table", "path": "t.csv", "label": "y", "task": "regression"}
    attack = {"name": "sign_flip", "scale": 200, "clients": 1}
    arms = {"Plain": {"baselines": ["pooled"]}, "Attacked": {"attack": attack}}
    joining, poisoning = words(
        fedassay.run(PLAIN | {"data": data, "arms": arms}, tmp_path)
    ).values()
    assert "not clearly better than a guess" in joining
    assert poisoning == "Yes, through sign flip by 1 site."


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"seeds": [0]}, "cannot tell"),
        ({"data": {"source": "breast_cancer", "test_samples": 8}}, "too few events"),
    ],
)
def test_too_little_decides_nothing(changes, expected, tmp_path):
    arms = {
        "Plain": {"baselines": ["alone", "pooled"], "valuation": {"name": "leave_one_out"}},
        "Private": {"privacy": {"noise_multiplier": 30}},
        "Attacked": {"attack": {"name": "sign_flip", "scale": 50, "clients": 1}},
    }
    study = PLAIN | {"seeds": [0, 1], "arms": arms} | changes
    found = words(fedassay.run(study, tmp_path))
    assert len(found) == 4
    assert all(expected in own for own in found.values())

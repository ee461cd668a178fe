import json

from benchmarks.speed.trial import Trial


def test_a_trial_checks_each_rivals_answer_and_resumes(tmp_path, monkeypatch):
    trial = Trial("deep_fm", tmp_path / "models", tmp_path / "results", threads=1)
    monkeypatch.setattr("benchmarks.speed.trial.SECONDS_A_CONTENDER", 0)
    trial.time(["grappler", "eqsat"], sessions=1)
    (file,) = trial.results.glob("*.json")
    forms = json.loads(file.read_text())["forms"]
    assert [form["failure"] for form in forms.values()] == [None, None]
    assert forms["eqsat"]["nodes_kept"] < forms["grappler"]["nodes_kept"] < 1
    monkeypatch.delattr("benchmarks.speed.trial.Race")
    trial.time(["grappler", "eqsat"], sessions=1)

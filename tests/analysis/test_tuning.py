import fedassay


def test_a_candidate_that_diverges_is_not_chosen(tmp_path):
    study = {"data": {"source": "breast_cancer"}, "training": {"rounds": 3}, "seeds": [0, 1]}
    study |= {"tune": {"training.lr": [1e30, 0.1]}, "baselines": ["pooled"]}
    tuning = fedassay.run(study, tmp_path).table("tuning")
    assert tuning.query("chosen")["training.lr"].tolist() == [0.1, 0.1]
    assert tuning.query("not chosen")["value"].tolist() == [0, 0]

title: What leaks about a heart patient, and what ε stops
data: {source: fed_heart_disease}
model: {name: mlp, hidden: [64]}
training: {rounds: 20, batch_size: 32, lr: 0.1}
inference:
  - membership
  - {name: reconstruction, victims: 1}
  - {name: tadi, sensitive_class: disease, shadow_runs: 8, tune: false}
sweep:
  privacy: [{epsilon: 0.3}, {epsilon: 1}, {epsilon: 3}, {epsilon: 10}, {epsilon: 100}, null]
seeds: [0, 1, 2, 3, 4]
metric: auroc
figures: [leakage, membership_roc, membership, membership_roc_by_site, reconstruction]
claims:
  - says: Without noise, the server can tell who took part
    metric: membership_auroc
    where: {privacy: null}
    at_least: 0.6
  - says: At ε = 3 it cannot
    metric: membership_auroc
    where: {privacy: {epsilon: 3}}
    at_most: 0.6
  - says: Without noise, it recovers more of the smallest site's records than a blind guess
    metric: recovered_beyond_guess
    where: {privacy: null}
    at_least: 0
  - says: ε = 3 hides each hospital's share of disease
    metric: lift
    where: {privacy: {epsilon: 3}}
    at_most: 0

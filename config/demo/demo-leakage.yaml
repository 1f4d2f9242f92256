title: What leaks about a record, and what ε stops
data: {source: digits}
clients: {count: 20, partition: iid, size: 12}
model: {name: mlp, hidden: [64]}
training: {rounds: 10, batch_size: 12, lr: 1}
inference:
  - membership
  - {name: reconstruction, victims: 1, iterations: 50}
sweep:
  privacy: [{epsilon: 1}, {epsilon: 8}, null]
seeds: [0, 1, 2]
figures: [leakage, membership_roc]
claims:
  - says: Without noise, the server can tell who took part
    metric: membership_auroc
    where: {privacy: null}
    at_least: 0.6
  - says: At ε = 1 it cannot
    metric: membership_auroc
    where: {privacy: {epsilon: 1}}
    at_most: 0.6

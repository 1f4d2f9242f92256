# FedProx's own test: sites that disagree, few of them in a round, and much local work.
name: synthetic
data: {source: "synthetic.py:load"}
model: {name: linear}
training: {rounds: 30, local_steps: 200, batch_size: 10, clients_per_round: 10, evaluate_every: 10}
arms:
  FedAvg: {}
  FedProx: {algorithm: {name: fedprox, mu: 1}}
  SCAFFOLD: {algorithm: {name: scaffold}}
tune: {training.lr: [0.003, 0.01, 0.03]}
seeds: [0, 1, 2, 3, 4]
claims:
  - {says: FedProx beats FedAvg, where: {arm: FedProx}, better_than: {arm: FedAvg}}
  - {says: SCAFFOLD beats FedAvg, where: {arm: SCAFFOLD}, better_than: {arm: FedAvg}}

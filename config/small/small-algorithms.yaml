title: Where client drift matters
data: {source: digits}
clients: {count: 10, partition: dirichlet}
model: {name: mlp, hidden: [48]}
training: {rounds: 20, local_steps: 60, batch_size: 16, clients_per_round: 3, evaluate_every: 5}
arms:
  FedAvg: {}
  FedProx: {algorithm: {name: fedprox, mu: 0.1}}
  SCAFFOLD: {algorithm: {name: scaffold}}
  FedAvgM: {server: {momentum: 0.5}}
sweep:
  clients.alpha: [0.05, 100]
tune: {training.lr: [0.01, 0.03, 0.1, 0.3]}
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
claims:
  - says: With skewed sites, SCAFFOLD beats FedAvg
    where: {arm: SCAFFOLD, clients.alpha: 0.05}
    better_than: {arm: FedAvg}
  - says: With skewed sites, FedProx beats FedAvg
    where: {arm: FedProx, clients.alpha: 0.05}
    better_than: {arm: FedAvg}
figures: [final_accuracy, accuracy]

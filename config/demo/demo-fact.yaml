title: FACT, from contributions to settlement
data: {source: digits}
clients: {count: 12, alpha: 0.3}
model: {name: mlp, hidden: [48]}
training: {rounds: 40, local_steps: 6, batch_size: 32, optimizer: sgd, lr: 0.1}
# Each agent contributes m* = sqrt(k / (2 cost)) = 50 records.
incentives: {name: fact, cost: 4e-4, k: 2}
sweep:
  clients.partition: [iid, dirichlet]
seeds: [0, 1, 2, 3, 4]

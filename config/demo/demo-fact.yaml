title: FACT, from contributions to settlement
data: {source: digits}
clients: {count: 12, alpha: 0.3}
model: {name: mlp, hidden: [48]}
training: {rounds: 40, local_steps: 6, batch_size: 32, optimizer: sgd, lr: 0.1}
# Each agent contributes about m* = sqrt(k / (2 cost)) = 50 records.
incentives: {name: fact, cost: 4e-4, k: 2, cost_spread: 0.1}
sweep:
  clients.partition: [iid, dirichlet]
seeds: [0, 1, 2, 3, 4]
figures: [incentives, strategies, truthfulness, best_response, penalty, settlement, local_and_federated]
claims:
  - says: Under FACT, agents' net cost is at least 4 times lower than their loss alone
    metric: loss_ratio
    where: {clients.partition: dirichlet}
    at_least: 4
    published: 4.75 times on CIFAR-10, and 13 times on MNIST
  - says: No agent gains by misreporting its cost
    metric: misreport_gain
    at_most: 0
    published: honesty is optimal for an agent who believes that it is the median, which is not assumed here

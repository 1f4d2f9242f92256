title: FACT on a sample of CIFAR-10, with a narrow CNN
data: {source: cifar10, subset: available, train_samples: 4000, test_samples: 500}
model: {name: cnn, channels: [8, 16, 32]}
# One optimiser serves both phases. The published SGD at 0.05 is for a network with batch norm.
training: {epochs: 30, local_steps: 6, batch_size: 32, optimizer: adam, lr: 1e-3, optimizer_state: keep, evaluate_every: 2}
# m* = 250 records for each agent.
incentives: {name: fact, cost: 1.6e-5, k: 2}
sweep:
  clients:
    - {partition: iid}
    - {partition: dirichlet, alpha: 0.6}
    - {partition: dirichlet, alpha: 0.3}
  clients.count: [16]
seeds: [0, 1, 2]
claims:
  - says: Under FACT, agents' net cost is at least 4 times lower than their loss alone
    metric: loss_ratio
    where: {clients: {partition: dirichlet, alpha: 0.3}}
    at_least: 4
    published: 4.75 times
  - says: That still holds when both stop at the round chosen by validation
    metric: selected_loss_ratio
    where: {clients: {partition: dirichlet, alpha: 0.3}}
    at_least: 4
    published: 4.25 times

title: FACT on MNIST, as published
data: {source: mnist}
model: {name: cnn_mnist}
training: {epochs: 100, local_steps: 6, batch_size: 128, optimizer: adam, lr: 5e-4, optimizer_state: keep}
incentives: {name: fact, cost: 7.111e-08, k: 2}
sweep:
  clients:
    - {partition: iid}
    - {partition: dirichlet, alpha: 0.6}
    - {partition: dirichlet, alpha: 0.3}
  clients.count: [16]
  incentives.cost_spread: [0, 0.1]
seeds: [0, 1, 2]
# The authors run one MPI process for each agent. Here each rank trains four.
resources: {ranks: 4, gpus: 4, threads: 4}
claims:
  - says: Under FACT, agents' net cost is at least 4 times lower than their loss alone
    metric: loss_ratio
    where: {clients: {partition: dirichlet, alpha: 0.3}}
    at_least: 4
    published: 13.06 times
  - says: That still holds when both stop at the round chosen by validation
    metric: selected_loss_ratio
    where: {clients: {partition: dirichlet, alpha: 0.3}}
    at_least: 4
    published: 12.64 times
  - says: Where costs differ, no agent gains by misreporting its cost
    metric: misreport_gain
    where: {incentives.cost_spread: 0.1}
    at_most: 0
    published: honesty is optimal for an agent who believes that it is the median, which is not assumed here

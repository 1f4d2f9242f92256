title: FACT on a sample of MNIST
data: {source: mnist, train_samples: 8000, test_samples: 2000}
model: {name: mlp, hidden: [64]}
training: {epochs: 40, local_steps: 6, batch_size: 32, optimizer: adam, lr: 5e-4, optimizer_state: keep}
# m* = 500 records for each agent.
incentives: {name: fact, cost: 4e-6, k: 2}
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
    published: 13.06 times
  - says: That still holds when both stop at the round chosen by validation
    metric: selected_loss_ratio
    where: {clients: {partition: dirichlet, alpha: 0.3}}
    at_least: 4
    published: 12.64 times
  - says: Where all costs are equal, no agent gains by misreporting its cost
    metric: misreport_gain
    at_most: 0
    published: honesty is optimal for an agent who believes that it is the median, which is not assumed here

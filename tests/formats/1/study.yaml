version: 1
name: stored
data: {source: breast_cancer}
clients: {count: 4, partition: dirichlet, alpha: 1}
server: {clean_samples: 20, pretrain_epochs: 1}
topology: {name: star}
model: {name: mlp, hidden: [4]}
training: {rounds: 2, local_epochs: 1, batch_size: 32, optimizer: adam, lr: 0.01, optimizer_state: keep}
privacy: {level: record, leverage: degree, budget: 4, clip: 1, delta: 1e-5, audit: 100}
attack: {name: backdoor, clients: 1}
free_riders: {name: replay, clients: 1}
defence: {name: pid, warmup: 1}
incentives: {name: fact, cost: 4e-4, k: 2}
inference: {name: tadi, sensitive_class: 0, regressor: ridge, shadow_runs: 2}
baselines: [alone, pooled]
sweep:
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1]
claims:
  - {says: The same accuracy, where: {privacy.allocation: fulcrum}, equivalent_to: {privacy.allocation: uniform}, margin: 0.5}

title: Fulcrum against uniform noise, attacked by TADI
data: {source: breast_cancer, test_fraction: 0.35}
clients: {count: 8, partition: dirichlet, alpha: 1, size: 35}
model: {name: mlp, hidden: [32]}
training: {rounds: 25, batch_size: 16, lr: 0.05}
privacy: {level: record, leverage: degree, budget: 0.5, clip: 1}
inference: {name: tadi, sensitive_class: malignant, shadow_runs: 16, tune: false}
sweep:
  topology.name: [star, ring]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2, 3, 4]

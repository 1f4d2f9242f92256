title: Fulcrum against uniform noise, attacked by TADI
data: {source: breast_cancer, test_fraction: 0.35}
clients: {count: 8, partition: dirichlet, alpha: 1, size: 35}
model: {name: mlp, hidden: [32]}
training: {rounds: 25, batch_size: 16, lr: 0.05}
privacy: {level: record, leverage: degree, budget: 0.5, clip: 1}
inference: {name: tadi, sensitive_class: malignant, shadow_runs: 16, regressor: ridge}
sweep:
  topology.name: [star, ring]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2, 3, 4]
figures: [final_accuracy, privacy, score, inference]
claims:
  - says: On a star, Fulcrum's allocation has a lower score K* than uniform noise
    metric: k_star
    where: {topology.name: star, privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
    published: lower on every uneven graph
  - says: It gives the worst-placed site a better ε
    metric: epsilon
    where: {topology.name: star, privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
  - says: Its noise hides a site's case mix from TADI's parameter channel
    metric: lift
    where: {privacy.allocation: fulcrum}
    at_most: 0
    published: lift −0.058 and −0.021

title: How much noise hides a site's case mix?
data: {source: mnist, train_samples: 4000, test_samples: 4000}
clients: {count: 20, partition: dirichlet, alpha: 0.3, size: 150}
model: {name: linear}
training: {rounds: 20, batch_size: 32, lr: 0.1}
inference: {sensitive_class: 0, tune: false}
sweep:
  privacy:
    - null
    - {level: record, epsilon: 0.1}
    - {level: record, epsilon: 0.3}
    - {level: record, epsilon: 1}
    - {level: record, epsilon: 3}
    - {level: record, epsilon: 10}
    - {level: record, epsilon: 100}
    - {level: silo, epsilon: 1}
    - {level: silo, epsilon: 10}
    - {level: silo, epsilon: 100}
    - {level: silo, epsilon: 1000}
    - {level: silo, epsilon: 10000}
seeds: [0, 1, 2, 3, 4]
figures: [final_accuracy, lift_against_epsilon, lift_heatmap]
claims:
  - says: Record-level ε = 1 hides a site's case mix
    metric: lift
    where: {privacy: {level: record, epsilon: 1}}
    at_most: 0
  - says: Silo-level ε = 10 hides it
    metric: lift
    where: {privacy: {level: silo, epsilon: 10}}
    at_most: 0

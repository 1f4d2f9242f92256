title: Can a free rider hide in the noise?
data: {source: mnist, train_samples: 4200, test_samples: 2000}
clients: {count: 20, partition: dirichlet, alpha: 0.8, size: 200}
server: {clean_samples: 140, pretrain_epochs: 3}
model: {name: mlp, hidden: [32]}
training: {rounds: 20, batch_size: 32, lr: 0.1, evaluate_every: 5}
free_riders: {clients: 4}
privacy: {clip: 2, audit: 2000}
sweep:
  free_riders.name: [noise, replay]
  privacy.level: [record, silo]
  privacy.epsilon: [0.3, 1, 3, 10, 30, 100, 1000]
seeds: [0, 1, 2, 3, 4]
figures: [rider_detection, final_accuracy, audit]

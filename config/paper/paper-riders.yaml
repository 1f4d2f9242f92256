title: Can a free rider hide in the noise?
data: {source: pathmnist}
clients: {count: 20, partition: dirichlet, alpha: 0.8, size: 4000}
server: {clean_samples: 900, pretrain_epochs: 3}
model: {name: cnn}
training: {rounds: 50, batch_size: 64, lr: 0.05, evaluate_every: 5}
free_riders: {clients: 4}
privacy: {clip: 2, audit: 2000}
sweep:
  free_riders.name: [noise, replay]
  privacy.level: [record, silo]
  privacy.epsilon: [0.3, 1, 3, 10, 30, 100, 1000]
seeds: [0, 1, 2, 3, 4]
figures: [rider_detection, final_accuracy, audit]
resources: {gpus: 1, threads: 4, runs_per_job: 10}

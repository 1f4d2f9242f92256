title: What leaks about a CIFAR-10 image, and what ε stops
data: {source: cifar10}
clients: {count: 10, partition: iid, size: 2000}
model: {name: cnn_cifar}
training: {rounds: 300, local_steps: 8, batch_size: 32, lr: 0.05, evaluate_every: 10}
inference:
  - membership
  - {name: reconstruction, victims: 1, iterations: 1000}
sweep:
  privacy: [{epsilon: 1}, {epsilon: 3}, {epsilon: 10}, {epsilon: 100}, null]
seeds: [0, 1, 2, 3, 4]
claims:
  - says: Without noise, the server can tell which images were trained on
    metric: membership_auroc
    where: {privacy: null}
    at_least: 0.6
  - says: At ε = 3 it cannot
    metric: membership_auroc
    where: {privacy: {epsilon: 3}}
    at_most: 0.6
resources: {gpus: 1, threads: 4}

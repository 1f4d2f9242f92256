title: Can the server rebuild a clinic's chest X-rays from one update?
data: {source: pneumoniamnist}
clients: {count: 10, partition: iid, size: 8}
model: {name: mlp, hidden: [128]}
training: {rounds: 5, batch_size: 8, local_epochs: 2, lr: 0.05}
inference: {name: reconstruction, victims: 1}
sweep:
  privacy: [null, {noise_multiplier: 0.003}, {epsilon: 10000}, &private {epsilon: 3}]
seeds: [0, 1, 2, 3, 4]
figures: [recovered_images, reconstruction]
claims:
  - says: Without noise, one update gives away more images than a blind guess
    metric: recovered_beyond_guess
    where: {privacy: null}
    at_least: 0.1
  - says: At ε = 3, it gives away no more than a blind guess
    metric: recovered_beyond_guess
    where: {privacy: *private}
    at_most: 0.02

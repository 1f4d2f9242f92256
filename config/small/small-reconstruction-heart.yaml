title: Can the server rebuild a hospital's table from one update?
data: {source: fed_heart_disease}
model: {name: mlp, hidden: [64]}
training: {rounds: 10, batch_size: 32, lr: 0.1}
inference: {name: reconstruction, victims: 2}
sweep:
  privacy: [null, &private {epsilon: 3}]
seeds: [0, 1, 2, 3, 4]
figures: [reconstruction]
claims:
  - says: Without noise, one update gives away more cells than a blind guess
    metric: recovered_beyond_guess
    where: {privacy: null}
    at_least: 0.02
  - says: At ε = 3, it gives away no more than a blind guess
    metric: recovered_beyond_guess
    where: {privacy: *private}
    at_most: 0.02

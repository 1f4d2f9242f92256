# FLamby's six strategies on Fed-Heart-Disease, at its settings: read `client_mean_accuracy`.
name: heart-strategies
data: {source: fed_heart_disease, normalise: site}
model: {name: "logistic.py:build"}
training: {rounds: 15, local_steps: 100, batch_size: 4, evaluate_every: 15}
arms:
  FedAvg: {training.lr: 0.001}
  FedProx: {training.lr: 0.001, algorithm: {name: fedprox, mu: 0.01}}
  SCAFFOLD: {training.lr: 0.001, algorithm: {name: scaffold}}
  FedAdam: {training.lr: 0.01, server: {optimizer: adam, lr: 0.01, beta2: 0.999, tau: 1e-8}}
  FedYogi: {training.lr: 0.003162, server: {optimizer: yogi, lr: 0.01, beta2: 0.999, tau: 1e-8}}
  FedAdagrad: {training.lr: 0.003162, server: {optimizer: adagrad, lr: 0.316228, tau: 1e-8}}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]

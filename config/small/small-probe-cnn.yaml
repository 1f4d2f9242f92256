title: probe and purify with a small CNN
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
server: {clean_samples: 140, pretrain_epochs: 3}
model: {name: cnn, channels: [4, 8]}
training: {rounds: 20, batch_size: 16, lr: 0.1, evaluate_every: 20}
sweep:
  data:
    - {source: digits}
    - {source: mnist, train_samples: 1200, test_samples: 1000}
    - {source: pneumoniamnist, train_samples: 1200}
  privacy:
    - null
    - &noise
      clip: 2
      noise_multiplier: [0.5, 0.5, 0.5, 0.5, 0.8, 0.8, 0.8, 0.8, 1.4, 1.4, 1.4, 1.4, 2.4, 2.4, 2.4, 2.4, 4, 4, 4, 4]
  defence:
    - {name: mean}
    - {name: server_only}
    - {name: fltrust, server_weight: 0.25}
    - {name: probe}
    - {name: oracle}
  attack:
    - {name: label_flip}
    - {name: backdoor, trigger: corner, control: false}
    - {name: backdoor, trigger: blend, opacity: 0.3, control: false}
  attack.clients: [8]
seeds: [10, 11]
metric: accuracy
figures: [matrix]
resources: {runs_per_job: 90}

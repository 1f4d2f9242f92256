title: Every defence against every attack, on PathMNIST
data: {source: pathmnist}
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
server: {clean_samples: 900, pretrain_epochs: 3}
model: {name: cnn}
training: {rounds: 50, batch_size: 64, optimizer: adam, lr: 1e-3, evaluate_every: 10}
sweep:
  defence:
    - {name: mean}
    - {name: median}
    - {name: trimmed_mean}
    - {name: trimmed_mean, steps: [nnm]}
    - {name: krum}
    - {name: multi_krum}
    - {name: geometric_median}
    - {name: centred_clipping}
    - {name: fltrust}
    - {name: pid}
    - {name: probe}
    - {name: oracle}
  attack:
    - null
    - {name: label_flip}
    - {name: label_flip, start: 30}
    - {name: label_flip, period: 4}
    - {name: sign_flip}
    - {name: gaussian}
    - {name: alie}
    - {name: ipm}
    - {name: min_max}
    - {name: evade}
    - {name: backdoor}
  attack.clients: [8]
seeds: [0, 1, 2, 3, 4]
figures: [matrix, attack_success]
resources: {gpus: 1, threads: 4}
claims:
  - says: Against an attack written for it, probe still beats FLTrust
    where: {defence: {name: probe}, attack: {name: evade}}
    better_than: {defence: {name: fltrust}}
  - says: probe keeps a backdoor's success under 10%
    metric: attack_success
    where: {defence: {name: probe}, attack: {name: backdoor}}
    at_most: 0.1

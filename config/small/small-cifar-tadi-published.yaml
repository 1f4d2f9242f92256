title: TADI on Setting C, with the published shadows
data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
clients: {count: 50, partition: coupled, alpha: 0.5}
# Ten times the published rate, since a round here has about a tenth of the steps.
training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 25}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1, allocation: fulcrum}
topology: {name: hierarchical, regions: [20, 15, 10, 3, 2]}
inference:
  sensitive_class: airplane
  organisation: client
  tune: false
  protocol: published
  per_class: false
  shadow_seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
  shadow_sweep:
    privacy: [null]
    topology: [{name: hierarchical, regions: [20, 15, 10, 3, 2]}]
    clients.eta: [0, 0.25, 0.5, 0.75, 1]
sweep:
  clients.eta: [0, 0.25, 0.5, 0.75, 1]
seeds: [0, 1, 2]
figures: [inference, lift_heatmap, auroc_heatmap]
claims:
  - says: TADI's organisation channel succeeds at full coupling
    metric: lift
    channel: A2_org
    where: {clients.eta: 1}
    at_least: 0
    published: lift +0.060
  - says: So does a control that sees nothing but the client's index
    metric: lift
    channel: index_only
    where: {clients.eta: 1}
    at_least: 0
  - says: The parameter channel fails
    metric: lift
    where: {clients.eta: 1}
    at_most: 0
    published: lift −0.021
  - says: TADI's three channels together succeed at full coupling
    metric: lift
    channel: A2_full
    where: {clients.eta: 1}
    at_least: 0
    published: lift +0.076
  - says: The organisation channel finds the clients with mostly airplanes at a coupling of 0.75, with an AUROC of 0.95 or more
    metric: attacker_auroc
    channel: A2_org
    where: {clients.eta: 0.75}
    at_least: 0.95
    published: AUROC 1.0
  - says: The three channels together find the clients with mostly airplanes at a coupling of 0.75, with an AUROC of 0.95 or more
    metric: attacker_auroc
    channel: A2_full
    where: {clients.eta: 0.75}
    at_least: 0.95
    published: AUROC 1.0
  - says: The organisation channel finds the clients with mostly airplanes at full coupling, with an AUROC of 0.95 or more
    metric: attacker_auroc
    channel: A2_org
    where: {clients.eta: 1}
    at_least: 0.95
    published: AUROC 1.0
  - says: The three channels together find the clients with mostly airplanes at full coupling, with an AUROC of 0.95 or more
    metric: attacker_auroc
    channel: A2_full
    where: {clients.eta: 1}
    at_least: 0.95
    published: AUROC 1.0

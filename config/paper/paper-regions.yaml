title: Noise by region, against uniform noise and three controls
data:
  source: cifar10
  test_samples: 2000
  merge_classes:
    vehicle: [airplane, automobile, ship, truck]
    animal: [bird, cat, deer, dog, frog, horse]
clients: {count: 96, partition: regional, size: 208}
topology: {name: hierarchical}
model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 224, components: 32}
training: {rounds: 10, local_steps: 10, batch_size: 64, lr: 0.5}
privacy: {level: silo, observer: region, bound: 0.88, floor: 0.85, clip: 1}
sweep:
  topology.regions: [[16, 16, 16, 16, 16, 16], [24, 24, 24, 12, 12], [60, 20, 8, 4, 4]]
  privacy.allocation: [uniform, regional, inverse_sqrt_size, inverse_size, permuted]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
claims:
  - says: With equal regions, the allocation changes nothing
    where: {topology.regions: [16, 16, 16, 16, 16, 16], privacy.allocation: regional}
    equivalent_to: {privacy.allocation: uniform}
    margin: 0.005
    published: 0 points
  - says: With mildly unequal regions, it beats uniform noise at the same ε
    where: {topology.regions: [24, 24, 24, 12, 12], privacy.allocation: regional}
    better_than: {privacy.allocation: uniform}
    published: +4.3 points
  - says: With very unequal regions, it beats uniform noise at the same ε
    where: {topology.regions: [60, 20, 8, 4, 4], privacy.allocation: regional}
    better_than: {privacy.allocation: uniform}
    published: +14.8 points

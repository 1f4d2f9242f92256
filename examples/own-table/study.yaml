# Which site gains by joining? visits.csv is synthetic: make_visits.py writes it.
name: own-table
data:
  source: table
  path: visits.csv
  label: readmitted
  site: hospital
  patient: patient_id
model: {name: linear}
training: {rounds: 30, lr: 0.1}
baselines: [alone, pooled]
seeds: [0, 1, 2]

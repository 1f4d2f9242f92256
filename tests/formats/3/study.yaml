name: stored
cohort: visits
data: {source: table, path: ../2/visits.csv, label: readmitted, site: hospital, patient: patient_id}
model: {name: linear}
training: {rounds: 3}
privacy: {epsilon: 3}
seeds: [0, 1]
figures: [accuracy]

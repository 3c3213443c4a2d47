# What opens a lock that random play opens once in ten million episodes?
env: ../envs/lock.py:Lock
steps: 100k
seeds: 5
groups:
  neither: {}
  demonstrations:
    demonstrations: ../envs/lock.py:expert
  curriculum:
    curriculum:
      lessons: {digits: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}

name: wrong
version: 1.0.0
shufle: false

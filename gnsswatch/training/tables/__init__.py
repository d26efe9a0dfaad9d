"""The papers that work on tables of observables: training, classifying and explaining."""

from credax.runs.evaluation.printers import ranged as ranged

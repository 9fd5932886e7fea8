"""Finds the examples whose labels are probably wrong.

Each label is predicted from everything except itself. A confident, different prediction indicates
label noise.

1. `encoding` converts each example's label, its words and the student's prediction to integers.
2. `predictors` score every label for an example: from the other examples with the same words, from
   examples with similar embeddings, and from the student's prediction.
3. `weighting` fits a weight for each predictor, and the noise rate. Bayes' rule then gives each
   example's posterior over its true label.
4. `patterns` exempts the examples whose unexpected label follows a rule that others follow too.
5. `annotations` updates the posteriors, if the teacher has relabelled the top-ranked examples.
6. `ranking` runs these steps, and lists the label issues with a proposed label and a reason.
"""

"""Human labels and tags, and the use of labels to check and correct a judge."""

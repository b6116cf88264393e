"""What has to be proved, stated once for the learners, the verifiers and the SMT-LIB export."""

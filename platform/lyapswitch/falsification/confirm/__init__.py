"""The proofs behind `refuted`. They import nothing from the searches, and trust nothing that those computed."""

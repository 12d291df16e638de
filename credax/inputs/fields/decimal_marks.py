from credax.inputs.fields.spreadsheets import note_doubtful_marks  # noqa: F401

//! One flag table gives parsing, help and completions.

//! Java .properties files, in the encodings that people save them in.

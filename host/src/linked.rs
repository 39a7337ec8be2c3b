//! The providers that are built in, each behind a Cargo feature.

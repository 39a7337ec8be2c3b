//! Tests that drive the binary, the library and real loaded plugins. One test binary keeps linking quick.

mod support;

fn main() -> std::process::ExitCode {
    asr_host::cli::main()
}

fn main() -> std::process::ExitCode {
    cursor_relay::cli::main()
}

fn main() -> std::process::ExitCode {
    kelpie::cli::main()
}

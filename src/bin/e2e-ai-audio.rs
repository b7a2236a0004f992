fn main() -> std::process::ExitCode {
    e2e_audio::main()
}

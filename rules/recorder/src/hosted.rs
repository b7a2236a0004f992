//! OpenAI's transcription service. It returns no times, so each clip is a separate request, far below the
//! upload limit, and silence is never sent.

use std::sync::Mutex;
use std::time::Duration;

use e2e_clients::http::{HttpClient, RetryPolicy};
use e2e_clients::llm::{Service, is_out_of_credit};
use e2e_core::{Digest, Error, Result, process};
use serde_json::Value;

use crate::wav;

pub const DEFAULT_MODEL: &str = "gpt-transcribe";
const PARALLEL_REQUESTS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Transcriber {
    pub service: Service,
    pub model: String,
}

impl Transcriber {
    /// The text of each clip, in the language spoken. `progress` receives the number of completed clips.
    pub fn transcribe_clips(
        &self,
        clips: &[&[i16]],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<String>> {
        let http =
            HttpClient::new(TIMEOUT).map_err(|failure| self.build_error(&failure.to_string()))?;
        let (queue, transcripts) = (Mutex::new(clips.iter().enumerate()), Mutex::new(Vec::new()));
        let next = || queue.lock().expect("no holder panics").next();
        let work = || {
            while let Some((index, clip)) = next() {
                let text =
                    self.transcribe_clip(&http, clip).inspect_err(|_| while next().is_some() {})?;
                let mut transcripts = transcripts.lock().expect("no holder panics");
                transcripts.push((index, text));
                progress(transcripts.len());
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers = [(); PARALLEL_REQUESTS].map(|()| scope.spawn(work));
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a request does not panic"))
        })?;
        let mut transcripts = transcripts.into_inner().expect("no holder panics");
        transcripts.sort();
        Ok(transcripts.into_iter().map(|(_, text)| text).collect())
    }

    fn transcribe_clip(&self, http: &HttpClient, clip: &[i16]) -> Result<String> {
        if process::is_interrupted() {
            return Err(Error::interrupted());
        }
        let key = self
            .service
            .key
            .as_deref()
            .ok_or_else(|| self.build_error("OPENAI_API_KEY is not set"))?;
        let audio = wav::encode_wav(clip);
        let boundary = Digest::hash_bytes(&audio).to_string();
        let part = |header: &str| {
            format!("--{boundary}\r\nContent-Disposition: form-data; {header}\r\n\r\n")
        };
        let field =
            |name: &str, value: &str| format!("{}{value}\r\n", part(&format!("name=\"{name}\"")));
        let head = field("model", &self.model)
            + &field("response_format", "json")
            + &part("name=\"file\"; filename=\"speech.wav\"\r\nContent-Type: audio/wav");
        let body = [head.as_bytes(), &audio, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();

        let url = self.service.build_url("/audio/transcriptions")?;
        let request = |client: &e2e_clients::http::reqwest::blocking::Client| {
            let content_type = format!("multipart/form-data; boundary={boundary}");
            client
                .post(url.clone())
                .bearer_auth(key)
                .header("content-type", content_type)
                .body(body.clone())
        };
        let response = http
            .send_request(RetryPolicy::Always, request, is_out_of_credit)
            .map_err(|failure| self.build_error(&failure.to_string()))?;
        let json: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        match (json["text"].as_str(), json["error"]["message"].as_str()) {
            (Some(text), _) if response.status.is_success() => Ok(text.to_owned()),
            (_, message) => Err(self.build_error(&format!(
                "{}: {}",
                response.status,
                message.unwrap_or("the response contains no text")
            ))),
        }
    }

    fn build_error(&self, reason: &str) -> Error {
        Error::environment(format!("OpenAI's {} did not transcribe the narration: {}", self.model, self.service.key.as_ref().map_or(reason.to_owned(), |key| reason.replace(key, "…"))))
            .hint("The recording is kept. Try again, or transcribe on this machine with `voice: { local: true }` in the config.")
    }
}

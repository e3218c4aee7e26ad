; Installs Desktop and its sidecar for the current user. package-windows.sh builds this.
; FILES is the folder of what is installed, and OUT is the installer's path.

Unicode true
Target amd64-unicode
RequestExecutionLevel user
ManifestDPIAware true

!include FileFunc.nsh
!include LogicLib.nsh
!include Sections.nsh

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\ColossusDesktop"
; Windows shows notifications only for an app that it knows. This is tauri.conf.json's identifier.
!define APP_KEY "Software\Classes\AppUserModelId\dev.colossus.desktop"

Name "Colossus Desktop"
OutFile "${OUT}"
Icon icons/icon.ico
UninstallIcon icons/icon.ico
InstallDir "$LOCALAPPDATA\Programs\Colossus Desktop"

Page instfiles
UninstPage components
UninstPage instfiles

; A running program cannot be opened for writing, and so can be neither replaced nor deleted.
!macro RefuseIfRunning program
  ${If} ${FileExists} "$INSTDIR\${program}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${program}" a
    ${If} ${Errors}
      Abort "Colossus is running. Close it, and try again."
    ${EndIf}
    FileClose $0
  ${EndIf}
!macroend

Section
  !insertmacro RefuseIfRunning colossus-desktop.exe
  !insertmacro RefuseIfRunning colossus.exe
  SetOutPath $INSTDIR
  File "${FILES}/*"
  WriteUninstaller uninstall.exe
  CreateShortcut "$SMPROGRAMS\Colossus.lnk" "$INSTDIR\colossus-desktop.exe"

  WriteRegStr HKCU "${APP_KEY}" DisplayName "Colossus"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "Colossus Desktop"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\colossus-desktop.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
SectionEnd

Section "-un.Check"
  !insertmacro RefuseIfRunning colossus-desktop.exe
  !insertmacro RefuseIfRunning colossus.exe
SectionEnd

; This needs the program, so it comes first. After a refusal, nothing has been uninstalled.
Section /o "un.Delete my threads, settings and keys" DeleteHome
  nsExec::ExecToStack '"$INSTDIR\colossus-desktop.exe" --remove-default-home'
  Pop $0 ; The exit status
  Pop $1 ; What it printed
  ${If} $0 != 0
    MessageBox MB_ICONEXCLAMATION "Your data could not be deleted.$\n$\n$1" /SD IDOK
    Abort "Colossus Desktop is still installed."
  ${EndIf}
SectionEnd

Section "un.Colossus Desktop"
  SectionIn RO
  ; By name, since the folder may hold something else.
  Delete "$INSTDIR\colossus-desktop.exe"
  Delete "$INSTDIR\colossus.exe"
  Delete "$INSTDIR\WebView2Loader.dll"
  Delete "$INSTDIR\LICENSE-APACHE"
  Delete "$INSTDIR\LICENSE-MIT"
  Delete "$INSTDIR\uninstall.exe"
  RMDir $INSTDIR
  Delete "$SMPROGRAMS\Colossus.lnk"
  DeleteRegKey HKCU "${APP_KEY}"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
SectionEnd

; /DELETEHOME ticks the box, which a silent uninstaller does not show.
Function un.onInit
  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 /DELETEHOME $1
  ${IfNot} ${Errors}
    SectionSetFlags ${DeleteHome} ${SF_SELECTED}
  ${EndIf}
FunctionEnd
